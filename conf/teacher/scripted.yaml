# Gold hops stand in for the teacher.
kind: scripted
