foreach name : ['digits', 'quickstart']
  executable(name, name + '.cpp', dependencies: inlay_dep)
endforeach
