# Vivado: $mhz MHz on $port. For use out of context; in a larger design the clock's source sets it.
create_clock -name $port -period $period [get_ports $port]
