"""Small records, tiny real models and a toy task, which the tests share."""
