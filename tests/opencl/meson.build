subdir('products')
