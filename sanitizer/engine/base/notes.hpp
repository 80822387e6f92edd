#pragma once

#include <memory>
#include <utility>

namespace gpucheck {

// What checks keep about one buffer, copy or trace: at most one value of each type. Most have none, which costs
// nothing. Notes are not facts about their subject, so they can be taken on one that is const.
class Notes {
 public:
  bool empty() const { return !first_; }
  template <class Value>
  Value* find() const {
    for (Note* note = first_.get(); note != nullptr; note = note->next.get()) {
      if (note->type == &Typed<Value>::identity) return &static_cast<Typed<Value>*>(note)->value;
    }
    return nullptr;
  }

  // Adds one if there is none.
  template <class Value>
  Value& get() const {
    if (Value* known = find<Value>()) return *known;
    first_ = std::make_shared<Typed<Value>>(Typed<Value>{{&Typed<Value>::identity, first_}});
    return *find<Value>();
  }

  // Leaves Value{} in its place.
  template <class Value>
  Value take() const {
    Value* known = find<Value>();
    return known != nullptr ? std::exchange(*known, {}) : Value{};
  }

 private:
  struct Note {
    const char* type;
    std::shared_ptr<Note> next;
  };

  template <class Value>
  struct Typed : Note {
    static inline char identity;
    Value value{};
  };

  mutable std::shared_ptr<Note> first_;
};

}  // namespace gpucheck
