"""What a judge is, the engines that run it, and the service that hosts it."""
