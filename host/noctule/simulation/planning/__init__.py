"""Before the tripods go up: a first array file, and what that array will achieve."""
