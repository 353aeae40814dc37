"""Who is in a study, and which files, labels and confounds are theirs."""
