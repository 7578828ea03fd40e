# Fit rpart's survival tree to train.json. Print each row's leaf and hazard, and each leaf's Kaplan-Meier curve, as JSON.
library(rpart)
library(survival)
library(jsonlite)

train <- type.convert(fromJSON("train.json"), as.is = FALSE)
fit <- rpart(Surv(time, status) ~ ., train, xval = 0, cp = 0.02)
train$hazard <- predict(fit)
curves <- lapply(split(train, fit$where), function(rows) {
  curve <- survfit(Surv(time, status) ~ 1, rows)
  list(
    row = as.integer(rownames(rows)[1]) - 1,
    times = curve$time,
    survival = curve$surv,
    median = unname(quantile(curve, 0.5)$quantile)
  )
})
cat(toJSON(list(
  hazards = unname(train$hazard),
  deviance = fit$frame$dev[1],
  curves = unname(curves),
  concordance = concordance(Surv(time, status) ~ hazard, train, reverse = TRUE)$concordance
), auto_unbox = TRUE, digits = NA, na = "null"))
