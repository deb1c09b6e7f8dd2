module cart

go 1.27
