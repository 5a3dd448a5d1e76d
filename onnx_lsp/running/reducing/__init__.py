"""`reduce`: cuts a failing model down. It works on protos, since the result shares no text with the model."""
