"""Running algorithms on instances whose truth is known."""
