create_pblock die_$die
resize_pblock die_$die -add SLR$die
set_property IS_SOFT TRUE [get_pblocks die_$die]
add_cells_to_pblock die_$die [get_cells {$cells}]
