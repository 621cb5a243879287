"""Tables in; an event log and a catalogue out."""
