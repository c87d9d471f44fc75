"""The release's number, below every layer that stamps it on a file."""

VERSION = "0.1.0"
