"""Tables, plots and MLflow. The only package that imports MLflow."""
