"""Making a validity model: labelling data, training, evaluating, exporting and checking the export."""
