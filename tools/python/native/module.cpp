// thimble._native. _native.pyi declares it, and only the package's own modules use it.
#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <utility>

#include "tools/host/cache/converter.h"
#include "tools/host/cache/model_source.h"
#include "tools/host/console.h"
#include "tools/python/native/shared_model.h"
#include "tools/python/native/unlocked.h"

namespace thimble::host::python {
namespace {

namespace nb = nanobind;

// Python takes them after each call, and logs them.
std::vector<std::string>& thread_notes() {
  thread_local std::vector<std::string> notes;
  return notes;
}

// Texts cross as bytes, since neither a file's name nor a model's text need be UTF-8.
std::string from_bytes(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }
nb::bytes to_bytes(std::string_view text) { return nb::bytes(text.data(), text.size()); }

std::vector<std::string> from_bytes(const std::vector<nb::bytes>& list) {
  std::vector<std::string> texts;
  texts.reserve(list.size());
  for (const nb::bytes& bytes : list) texts.push_back(from_bytes(bytes));
  return texts;
}

void without_lock(const std::function<void(Unlocked& unlocked)>& work) {
  Unlocked::run([&work](Unlocked& unlocked) {
    const CollectNotes collect(thread_notes());
    work(unlocked);
  });
}

void until_done(const std::function<bool()>& attempt) {
  without_lock([&attempt](Unlocked& unlocked) {
    while (!attempt()) unlocked.check_signals();
  });
}

// For the two calls that may start the converter.
template <class Given>
nb::bytes with_converter(std::string (*call)(const Given&, const ResolveOptions&),
                         const Given& given, const nb::bytes& converter, bool quiet) {
  ResolveOptions options = {.converter = from_bytes(converter), .quiet = quiet};
  std::string result;
  without_lock([&](Unlocked& unlocked) {
    options.on_wait = [&unlocked] { unlocked.check_signals(); };
    result = call(given, options);
  });
  return to_bytes(result);
}

// Python's objects are these three. Each keeps the model alive, so they may go in any order.
struct ModelHandle {
  std::shared_ptr<SharedModel> model;
};

struct SequenceHandle {
  std::shared_ptr<SharedModel> model;
  std::shared_ptr<Sequence> sequence = std::make_shared<Sequence>();

  void use(const SharedModel::Work& work) const {
    until_done([&] { return model->use(sequence, work); });
  }
};

struct TurnHandle {
  TurnHandle(SequenceHandle in, std::shared_ptr<Turn> started)
      : owner(std::move(in)), turn(std::move(started)) {}
  TurnHandle(const TurnHandle&) = delete;
  TurnHandle& operator=(const TurnHandle&) = delete;
  ~TurnHandle() { turn->cancel(); }  // Nobody is left to read it.

  SequenceHandle owner;
  std::shared_ptr<Turn> turn;
};

void save_sequence(const SequenceHandle& self, const nb::bytes& path) {
  self.use([&self, name = from_bytes(path)](Model& model) {
    Sequence& sequence = *self.sequence;
    model.session().label(0);
    cli::label_as_conversation(model, sequence.loaded_label,
                               sequence.listings.latest_before(model.position()));
    cli::SessionFile(name, cli::LockMode::refuse).save(model);
  });
}

// Into a new sequence, so that a failure costs nothing.
SequenceHandle load_sequence(const ModelHandle& self, const nb::bytes& path, bool frames) {
  SequenceHandle result = {self.model};
  result.use([&sequence = *result.sequence, name = from_bytes(path), frames](Model& model) {
    cli::load_session(model, name);
    if (model.position() > 0 && frames != (model.frame_stats().frames > 0))
      fail("{} holds {}", name, frames ? "a chat, not frames" : "frames, not a chat");
    sequence.loaded_label = cli::read_label(name).value_or(0);
    sequence.listings.add(0, cli::listed_tools(sequence.loaded_label));
  });
  return result;
}

// Without a time, it comes a second after the last.
nb::bytes add_frame(const SequenceHandle& self, GivenPicture picture,
                    std::optional<uint64_t> milliseconds) {
  Json result;
  self.use([&](Model& model) {
    model.enable_images();
    PictureLoader unused;
    const thimble_frame_stats before = model.frame_stats();
    const thimble_frame frame = {.struct_size = sizeof(thimble_frame),
                                 .image = picture.borrow(unused, /*on_demand=*/false),
                                 .milliseconds = milliseconds.value_or(
                                     before.frames > 0 ? before.latest_milliseconds + 1000 : 0),
                                 .every_patch = self.model->encodes_every_patch()};
    thimble_frame_report report;
    model.check_pinned(model.session().watch(frame, report));
    result = {{"number", model.frames_given() - 1},
              {"timestamp_seconds", static_cast<double>(frame.milliseconds) / 1e3},
              {"skipped", report.work == THIMBLE_FRAME_SKIPPED},
              {"encoded_patches", report.encoded_patches},
              {"evicted_slots", report.evicted_slots}};
  });
  return to_bytes(to_text(result));
}

std::vector<float> judge_frame(const SequenceHandle& self, const std::vector<nb::bytes>& given) {
  const std::vector<std::string> questions = from_bytes(given);
  std::vector<thimble_text> texts;
  texts.reserve(questions.size());
  for (const std::string& question : questions) {
    refuse_empty(question, "the question");
    texts.push_back(api::text(question));
  }
  std::vector<float> probabilities(texts.size());
  self.use([&](Model& model) {
    check(thimble_judge_frame(model.session().get(), texts.data(), texts.size(),
                              probabilities.data()));
  });
  return probabilities;
}

void bind_model(nb::module_& module) {
  nb::class_<ModelHandle>(module, "Model")
      .def("__init__",
           [](ModelHandle* self, const std::vector<nb::bytes>& flags) {
             std::shared_ptr<SharedModel> model;
             without_lock([&model, words = from_bytes(flags)](Unlocked& /*unlocked*/) {
               model = std::make_shared<SharedModel>(ModelFlags(words));
             });
             new (self) ModelHandle{std::move(model)};
           })
      .def("close",
           [](const ModelHandle& self) {
             without_lock([&self](Unlocked& /*unlocked*/) { self.model->close(); });
           })
      .def("describe",
           [](const ModelHandle& self) { return to_bytes(to_text(self.model->description())); })
      .def("tokenize",
           [](const ModelHandle& self, const nb::bytes& given) {
             std::vector<uint32_t> tokens;
             const SharedModel::Work work = [&tokens, text = from_bytes(given)](Model& model) {
               tokens = model.tokenize(text);
             };
             until_done([&] { return self.model->use(nullptr, work); });
             return tokens;
           })
      .def("open", [](const ModelHandle& self) { return SequenceHandle{self.model}; })
      .def("load", load_sequence);
}

void bind_sequence(nb::module_& module) {
  nb::class_<SequenceHandle>(module, "Sequence")
      .def("position",
           [](const SequenceHandle& self) {
             uint64_t position = 0;
             self.use([&position](Model& model) { position = model.position(); });
             return position;
           })
      .def("undo",
           [](const SequenceHandle& self) {
             self.use([](Model& model) {
               if (model.position() == 0) fail(Exit::usage, "there is no turn to take back");
               check(model.session().undo(), "cannot undo");
             });
           })
      .def("save", save_sequence)
      .def("add_frame", add_frame, nb::arg(), nb::arg().none())
      .def("judge", judge_frame);
}

void bind_turn(nb::module_& module) {
  nb::enum_<Request::Kind>(module, "Kind")
      .value("CHAT", Request::Kind::chat)
      .value("TEXT", Request::Kind::text)
      .value("QUESTION", Request::Kind::question)
      .value("FRAME_QUESTION", Request::Kind::frame_question);

  nb::class_<GivenPicture>(module, "Picture")
      .def("__init__", [](GivenPicture* self, const nb::bytes& path, const nb::bytes& bytes,
                          uint32_t width, uint32_t height, uint32_t channels) {
        const auto* first = static_cast<const uint8_t*>(bytes.data());
        new (self)
            GivenPicture{from_bytes(path), {first, first + bytes.size()}, width, height, channels};
      });

  nb::class_<TurnHandle>(module, "Turn")
      .def("__init__",
           [](TurnHandle* self, const SequenceHandle& sequence, Request::Kind kind,
              const nb::bytes& body, std::vector<GivenPicture> pictures, bool no_tiles,
              const nb::bytes& schema, bool lenient_schema, const std::vector<nb::bytes>& flags) {
             SequenceHandle owner = sequence;
             auto turn = std::make_shared<Turn>(Request{kind, from_bytes(body), std::move(pictures),
                                                        no_tiles, from_bytes(schema),
                                                        lenient_schema, from_bytes(flags)});
             until_done([&] { return owner.model->start(owner.sequence, turn); });
             new (self) TurnHandle(std::move(owner), std::move(turn));
           })
      .def("read",
           [](const TurnHandle& self) {
             chat::ReplyDelta text;
             until_done([&] { return self.owner.model->read(*self.turn, text); });
             return std::pair(to_bytes(text.reasoning), to_bytes(text.answer));
           })
      .def("finish",
           [](const TurnHandle& self) {
             Json report;
             until_done([&] { return self.owner.model->finish(*self.turn, report); });
             return to_bytes(to_text(report));
           })
      .def("cancel", [](const TurnHandle& self) { self.turn->cancel(); });
}

void bind_alert(nb::module_& module) {
  nb::class_<thimble_alert>(module, "Alert")
      .def("__init__",
           [](thimble_alert* self, float threshold, float end_threshold, uint32_t start_count,
              uint32_t end_count) {
             const thimble_alert alert = {sizeof alert, threshold, end_threshold, start_count,
                                          end_count};
             thimble_alert trial = alert;
             int32_t change = 0;
             const api::Status status = thimble_alert_update(&trial, 0, &change);
             if (!api::ok(status)) fail(Exit::usage, "{}", status.reason);
             new (self) thimble_alert(alert);
           })
      .def_ro("active", &thimble_alert::active)
      .def("update", [](thimble_alert& self, float probability) {
        int32_t change = THIMBLE_ALERT_NONE;
        check(thimble_alert_update(&self, probability, &change));
        return change != THIMBLE_ALERT_NONE;
      });
}

// Its arguments are the exit status and the message, of which Python makes one of its own errors.
void bind_failure(nb::module_& module) {
  PyObject* type = PyErr_NewException("thimble._native.Failure", nullptr, nullptr);
  module.attr("Failure") = nb::handle(type);
  const auto translate = [](const std::exception_ptr& thrown, void* as) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Failure& failure) {
      const nb::object arguments =
          nb::make_tuple(static_cast<int>(failure.exit()), to_bytes(failure.what()));
      PyErr_SetObject(static_cast<PyObject*>(as), arguments.ptr());
    }
  };
  nb::register_exception_translator(translate, type);
}

void bind(nb::module_& module) {
  // A model that a daemon thread still uses at exit is no leak to report.
  nb::set_leak_warnings(false);
  module.attr("VERSION") = thimble_version();
  module.def("take_notes", [] { return std::exchange(thread_notes(), {}); });
  module.def("check_flags", [](const std::vector<nb::bytes>& flags) {
    const ModelFlags parsed(from_bytes(flags));
  });
  module.def("resolve", [](const nb::bytes& name, const nb::bytes& converter, bool quiet) {
    return with_converter(resolve_model, from_bytes(name), converter, quiet);
  });
  module.def("convert",
             [](const std::vector<nb::bytes>& flags, const nb::bytes& converter, bool quiet) {
               return with_converter(run_converter, from_bytes(flags), converter, quiet);
             });
  bind_failure(module);
  bind_model(module);
  bind_sequence(module);
  bind_turn(module);
  bind_alert(module);
}

}  // namespace
}  // namespace thimble::host::python

// NOLINTNEXTLINE(performance-unnecessary-value-param): the signature is nanobind's.
NB_MODULE(_native, module) { thimble::host::python::bind(module); }
