set_property USER_SLR_ASSIGNMENT SLR$die [get_cells {$cells}]
