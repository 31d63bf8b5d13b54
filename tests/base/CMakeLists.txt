rectifier_tests(base rectifier_base)
