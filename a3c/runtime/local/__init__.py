"""Workers as processes on this machine, over shared memory."""
