"""What real captures have and the textbook model lacks. Each is a stage that simplifies a problem, and undoes that."""
