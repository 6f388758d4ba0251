"""Ray Train, Tune and Serve. The only package that imports Ray."""
