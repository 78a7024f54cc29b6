"""Workers as Ray actors, and whole runs as Ray tasks."""
