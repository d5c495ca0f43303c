"""Where jobs run: on threads in this process, or on Ray."""
