"""What solves a program: CVXPY, and our own Newton methods."""
