# The teacher's model, with the settings under teacher.
kind: teacher
