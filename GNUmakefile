# Lets `make`, `make check`, `make bench` and the rest work from the top of a checkout.
ifneq ($(wildcard Makefile),)
include Makefile
else
.PHONY: all $(MAKECMDGOALS)
$(sort all $(MAKECMDGOALS)): build/Makefile
	@$(MAKE) --no-print-directory -C build $@

build/Makefile:
	./bootstrap build
endif
