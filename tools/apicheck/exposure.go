package main

import "go/types"

// An exposure holds the names of the types that a user can reach, by package.
type exposure map[*types.Package]map[string]bool

func exposedBy(m module) exposure {
	e := exposure{}
	for _, pkg := range m {
		for _, name := range pkg.Scope().Names() {
			e.addObject(pkg.Scope().Lookup(name))
		}
	}
	return e
}

// isVisible counts an embedded field, whose own fields and methods are promoted.
func isVisible(object types.Object) bool {
	field, ok := object.(*types.Var)
	return object.Exported() || ok && field.Embedded()
}

func (e exposure) addObject(object types.Object) {
	if isVisible(object) {
		e.addType(object.Type())
	}
}

func (e exposure) addType(t types.Type) {
	switch t := types.Unalias(t).(type) {
	case *types.Named:
		e.addNamed(t)
	case *types.Struct:
		for field := range t.Fields() {
			e.addObject(field)
		}
	case *types.Interface:
		for method := range t.Methods() {
			e.addObject(method)
		}
	case *types.Signature:
		for _, list := range []*types.Tuple{t.Params(), t.Results()} {
			for v := range list.Variables() {
				e.addType(v.Type())
			}
		}
		e.addConstraints(t.TypeParams())
	case *types.Map:
		e.addType(t.Key())
		e.addType(t.Elem())
	case interface{ Elem() types.Type }:
		e.addType(t.Elem())
	}
}

func (e exposure) addNamed(t *types.Named) {
	for argument := range t.TypeArgs().Types() {
		e.addType(argument)
	}
	t = t.Origin()
	pkg, name := t.Obj().Pkg(), t.Obj().Name()
	if pkg == nil || e[pkg][name] {
		return
	}
	if e[pkg] == nil {
		e[pkg] = map[string]bool{}
	}
	e[pkg][name] = true
	e.addType(t.Underlying())
	e.addConstraints(t.TypeParams())
	for method := range t.Methods() {
		e.addObject(method)
	}
}

func (e exposure) addConstraints(parameters *types.TypeParamList) {
	for parameter := range parameters.TypeParams() {
		e.addType(parameter.Constraint())
	}
}
