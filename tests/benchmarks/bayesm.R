# One chain of bayesm's hierarchical logit with its default priors.
# Usage: Rscript bayesm.R FOLDER OPTIONS SWEEPS COMPONENTS NEGATIVE SEED
# NEGATIVE is the position of a slope that must be negative, or 0.
# Reads x.csv, tasks.csv and, if present, z.csv; writes draws_SEED.csv and seconds_SEED.txt,
# and the slopes of every tenth of those draws as doubles in slopes_SEED.bin.
args <- commandArgs(trailingOnly = TRUE)
setwd(args[1])
options <- as.integer(args[2])
seed <- as.integer(args[6])
read <- function(name) as.matrix(read.csv(name, header = FALSE))

x <- read("x.csv")
tasks <- read("tasks.csv")
owner <- rep(tasks[, 1], each = options)
data <- list(p = options, lgtdata = lapply(unique(tasks[, 1]), function(person) {
  list(y = tasks[tasks[, 1] == person, 2], X = x[owner == person, , drop = FALSE])
}))
if (file.exists("z.csv")) data$Z <- read("z.csv")

prior <- list(ncomp = as.integer(args[4]))
if (args[5] != "0") prior$SignRes <- -(seq_len(ncol(x)) == as.integer(args[5]))

set.seed(seed)
settings <- list(R = as.integer(args[3]), keep = 10, nprint = 0)
seconds <- system.time(
  fit <- bayesm::rhierMnlRwMixture(Data = data, Prior = prior, Mcmc = settings)
)[["elapsed"]]

# The mean and covariance of the whole mixture, which do not depend on its labels.
draws <- t(sapply(seq_along(fit$nmix$compdraw), function(draw) {
  mean <- squares <- 0
  for (component in seq_len(prior$ncomp)) {
    weight <- fit$nmix$probdraw[draw, component]
    own <- fit$nmix$compdraw[[draw]][[component]]
    mean <- mean + weight * as.vector(own$mu)
    squares <- squares + weight * (solve(tcrossprod(own$rooti)) + tcrossprod(as.vector(own$mu)))
  }
  covariance <- squares - tcrossprod(mean)
  c(mean, sqrt(diag(covariance)), cov2cor(covariance)[lower.tri(covariance)])
}))
if (!is.null(data$Z)) draws <- cbind(draws, fit$Deltadraw)
kept <- draws[-seq_len(nrow(draws) %/% 5), ]
write.table(kept, sprintf("draws_%d.csv", seed), sep = ",", row.names = FALSE, col.names = FALSE)
writeLines(format(seconds), sprintf("seconds_%d.txt", seed))
