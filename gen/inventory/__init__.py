"""From inventory files to the model: parse, extend, validate, build."""
