"""Feature extraction: terms, numeric features (traits), phrase features (cues) and embeddings."""
