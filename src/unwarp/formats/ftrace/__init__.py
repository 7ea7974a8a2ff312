"""Linux ftrace: trace-cmd's trace.dat (`dat`) and the text forms (`text`)."""
