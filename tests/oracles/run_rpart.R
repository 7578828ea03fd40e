# Fit rpart to train.json and print its tree, cp table and predictions for test.json as JSON.
library(rpart)
library(jsonlite)

read_frame <- function(path, like = NULL) {
  frame <- type.convert(fromJSON(path), as.is = FALSE)
  for (name in names(Filter(is.factor, like))) frame[[name]] <- factor(frame[[name]], levels(like[[name]]))
  frame
}
train <- read_frame("train.json")
test <- read_frame("test.json", train[names(train) != "y"])
fit <- rpart(y ~ ., train, maxcompete = 0, xval = 0)

test_in <- function(row) {
  name <- rownames(fit$splits)[row]
  index <- fit$splits[row, "index"]
  if (!is.factor(train[[name]]))
    return(list(feature = name, threshold = index, below = ifelse(fit$splits[row, "ncat"] == -1, "left", "right")))
  sides <- split(levels(train[[name]]), head(fit$csplit[index, ], nlevels(train[[name]])))
  list(feature = name, left = I(sides[["1"]]), right = I(sides[["3"]]))
}

nodes <- list()
row <- 1
for (id in rownames(fit$frame)) {
  line <- fit$frame[id, ]
  node <- list(id = as.integer(id), n = line$n, risk = line$dev)
  if (line$var != "<leaf>") {
    scale <- if (fit$method == "anova") line$dev else 1
    node$split <- c(test_in(row), improvement = scale * fit$splits[row, "improve"])
    node$surrogates <- lapply(row + seq_len(line$nsurrogate), function(r) c(test_in(r), adjusted = fit$splits[r, "adj"]))
    row <- row + 1 + line$nsurrogate
  }
  nodes[[length(nodes) + 1]] <- node
}

numbered <- fit
numbered$frame$yval <- as.integer(rownames(fit$frame))
answers <- if (fit$method == "anova") predict(fit, test) else as.character(predict(fit, test, type = "class"))
cat(toJSON(list(
  nodes = nodes,
  cptable = data.frame(cp = fit$cptable[, 1], nsplit = fit$cptable[, 2], rel_error = fit$cptable[, 3], row.names = NULL),
  test = list(fitted = list(node = unname(predict(numbered, test, type = "vector")), prediction = unname(answers)))
), auto_unbox = TRUE, digits = NA))
