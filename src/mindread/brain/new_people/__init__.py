"""A saved model, applied to a second cohort."""
