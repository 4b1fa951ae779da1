"""The classifiers, which give each PDF a probability of being in scope."""
