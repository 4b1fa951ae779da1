"""The default classifier: ridge regression on all features, blended with LightGBM on the traits."""
