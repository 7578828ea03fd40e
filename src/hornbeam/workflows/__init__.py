"""Work on whole files: column roles, identifier removal, labeled rows and batched scoring."""
