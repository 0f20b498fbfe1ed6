"""The form in which a program goes from the front end, through the passes, to the model and the hardware."""
