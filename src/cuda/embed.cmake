# Writes OUTPUT, which defines `embedded_headers`: the files at PATHS, by their NAMES.
set(entries "")
foreach(name path IN ZIP_LISTS NAMES PATHS)
  file(READ "${path}" text)
  string(APPEND entries "{\"${name}\", R\"embedded(${text})embedded\"},\n")
endforeach()
file(WRITE "${OUTPUT}" "#include \"cuda/compiler.hpp\"
std::span<const supple::cuda::Header> supple::cuda::embedded_headers() {
static constexpr Header headers[] = {\n${entries}};
return headers;
}
")
