// Device memory. Its addresses are made up, so host code that reads through one crashes. Behind
// each is real memory, full of NaN, that ends at a guard page.
#include <map>
#include <sys/mman.h>
#include <unistd.h>

struct Allocation { char *mapping, *data; size_t mapped, size; };

static const size_t TOTAL_BYTES = 8ull << 30;
static std::map<size_t, Allocation> allocations;
static size_t next_address = 0x5000000000000000, used_bytes;

static size_t allocate(size_t size) {
    size_t page = sysconf(_SC_PAGESIZE), pages = (size + page - 1) / page * page;
    char *mapping = (char *)mmap(0, pages + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED || mprotect(mapping + page, pages, PROT_READ | PROT_WRITE)) die("mmap failed");
    memset(mapping + page, 0xff, pages);
    size_t address = next_address;
    allocations[address] = {mapping, mapping + page + pages - size, pages + 2 * page, size};
    next_address += pages + page, used_bytes += size;
    return address;
}

static void release(size_t address) {
    auto found = allocations.find(address);
    if (found == allocations.end()) die("a free of memory that is not allocated");
    munmap(found->second.mapping, found->second.mapped);
    used_bytes -= found->second.size;
    allocations.erase(found);
}

// The real memory behind `bytes` bytes at a device address.
static char *resolve(size_t address, size_t bytes) {
    auto after = allocations.upper_bound(address);
    if (after == allocations.begin()) die("a pointer that is not device memory");
    auto &[start, allocation] = *std::prev(after);
    if (address - start + bytes > allocation.size) die("a pointer outside every live allocation");
    return allocation.data + (address - start);
}
