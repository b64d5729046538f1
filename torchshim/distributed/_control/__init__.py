"""How the processes of a job start, find each other and watch each other. No tensor passes through it."""
