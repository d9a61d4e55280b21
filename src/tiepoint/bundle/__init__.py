"""Bundle adjustment: Levenberg-Marquardt on the Schur complement, with priors and covariances."""
