# Lets `make`, `make check`, `make bench` and the rest work from the top of a checkout.
ifneq ($(wildcard Makefile),)
include Makefile
else
.PHONY: all in-build $(MAKECMDGOALS)
$(sort all $(MAKECMDGOALS)): in-build ; @:

in-build:
	@[ -f build/Makefile ] || ./bootstrap build
	@$(MAKE) --no-print-directory -C build $(MAKECMDGOALS)
endif
