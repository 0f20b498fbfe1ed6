# Quartus: $mhz MHz on $port.
create_clock -name $port -period $period [get_ports $port]
derive_clock_uncertainty
