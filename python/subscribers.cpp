#include "subscribers.hpp"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "operators.hpp"
#include "values.hpp"

namespace supple::python {

using namespace nb::literals;

void bind_subscribers(nb::module_& module, nb::class_<Model>& model) {
  nb::class_<Subscription> subscription(module, "Subscription", nb::dynamic_attr());
  subscription.def("stop", &Subscription::stop);
  support_with(subscription, [](Subscription& self) { self.stop(); });

  nb::class_<Trace, Subscription>(module, "Trace").def_prop_ro("lines", &Trace::lines);
  nb::class_<Dump, Subscription>(module, "Dump").def_prop_ro("files", &Dump::files);

  nb::class_<Cost>(module, "Cost")
      .def_ro("name", &Cost::name)
      .def_ro("details", &Cost::details)
      .def_ro("calls", &Cost::calls)
      .def_ro("seconds", &Cost::seconds)
      .def_ro("bytes", &Cost::bytes)
      .def_ro("operations", &Cost::operations);
  nb::class_<Profile, Subscription>(module, "Profile")
      .def_prop_ro("kernels", [](const Profile& self) { return self.totals().kernels; })
      .def_prop_ro("launches", [](const Profile& self) { return self.totals().launches; })
      .def_prop_ro("nodes", [](const Profile& self) { return self.totals().nodes; })
      .def_prop_ro("seconds", [](const Profile& self) { return self.totals().seconds; })
      .def_prop_ro("peak_bytes", [](const Profile& self) { return self.totals().peak_bytes; })
      .def_prop_ro("table", &Profile::table)
      .def("__str__", &Profile::table)
      .def("chrome_trace", &Profile::chrome_trace)
      .def(
          "save", [](const Profile& self, const std::filesystem::path& path) { self.save(path); }, "path"_a);

  model.def("trace", &Model::trace)
      .def("profile", &Model::profile)
      .def("dump", &Model::dump, "pattern"_a, "directory"_a)
      .def(
          "watch",
          [](const Model& self, const std::string& pattern, const nb::callable& show) {
            const nb::object function = helper("functools", "partial")(show);  // Which can be held weakly.
            nb::object watching = nb::cast(self.watch(pattern, to_watcher(function)));
            watching.attr("_function") = function;
            return watching;
          },
          "pattern"_a, "show"_a);
}

}  // namespace supple::python
