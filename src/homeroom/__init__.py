"""Private federated multi-task learning for classrooms."""
