"""The design-based estimators: means and least squares, with errors clustered by respondent."""
