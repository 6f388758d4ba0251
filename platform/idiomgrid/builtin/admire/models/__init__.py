"""Models that order the five candidate pictures of an AdMIRe row."""
