# Rscript peers.R LEARNER FOLDS RUNS TRAIN.csv [TEST.csv]: print the minimum fit time, the leaf count, and then
# each test row's number or class probabilities. The target is the last column; text cells are categories.
arguments <- commandArgs(trailingOnly = TRUE)
learner <- arguments[1]
parts <- lapply(arguments[-(1:3)], read.csv, na.strings = "")
all_rows <- do.call(rbind, parts)
all_rows[] <- lapply(all_rows, function(column) if (is.character(column)) factor(column) else column)
all_rows <- all_rows[sapply(all_rows, function(column) length(unique(na.omit(column))) > 1)] # C5.0 fails on a constant
names(all_rows) <- c(paste0("x", seq_len(ncol(all_rows) - 1)), "y")
is_training <- seq_len(nrow(all_rows)) <= nrow(parts[[1]])
set.seed(0)

if (learner == "ctree") {
  # It tries every subset of a column's levels, so a column of more than ten is put in order of the first class's rate.
  for (name in names(all_rows)[names(all_rows) != "y" & sapply(all_rows, nlevels) > 10]) {
    rates <- tapply(as.integer(all_rows$y[is_training]) == 1, all_rows[[name]][is_training], mean)
    all_rows[[name]] <- ordered(all_rows[[name]], names(sort(rates, na.last = TRUE)))
  }
}
train <- all_rows[is_training, ]

suppressMessages(library(c(c50 = "C50", ctree = "partykit", rpart = "rpart")[[learner]], character.only = TRUE))
fit_once <- function() {
  if (learner == "c50") return(C5.0(train[names(train) != "y"], train$y))
  if (learner == "ctree") return(ctree(y ~ ., train, control = ctree_control(majority = TRUE)))
  fit <- rpart(y ~ ., train, cp = 0, xval = as.integer(arguments[2]))
  prune(fit, cp = fit$cptable[which.min(fit$cptable[, "xerror"]), "CP"])
}
seconds <- Inf
for (run in seq_len(as.integer(arguments[3]))) seconds <- min(seconds, system.time(fit <- fit_once())[["elapsed"]])
leaves <- switch(learner, c50 = fit$size, ctree = width(fit), rpart = sum(fit$frame$var == "<leaf>"))
cat(seconds, leaves, "\n")
if (length(parts) > 1) {
  test <- all_rows[!is_training, ]
  predicted <- if (is.factor(all_rows$y)) t(predict(fit, test, type = "prob")) else predict(fit, test)
  cat(format(predicted, digits = 15))
}
