package cart

func Total(price, quantity int) int {
	return price + quantity
}
