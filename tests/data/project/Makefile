inventory: main.o libstock.a
	$(CXX) $(LDFLAGS) main.o -L. -lstock -o $@

libstock.a: stock.o checksum.o
	$(AR) rcs $@ $^
