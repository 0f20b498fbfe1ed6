"""Turn each nest of loops into one flat loop, in the order and with the lanes that suit memory and budget."""
