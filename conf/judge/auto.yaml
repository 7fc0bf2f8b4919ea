# The teacher's model. With documents alone it is small, and each question knows its gold passage.
kind: ${if_documents_alone:gold,teacher}
