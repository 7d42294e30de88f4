#include "tools/convert/calibrate/fixed_texts.h"

#include <array>

namespace thimble::convert {

std::string_view held_out_text() {
  return R"(The ferry had stopped running in October, so the only way to the island was to wait for
low water and walk. The keeper's daughter knew the path. She went ahead with a lantern, although it
was barely three in the afternoon, and did not look round to see whether we were following.

"How long have we got?" my brother called.

"Long enough, if you don't stop to ask questions."

The sand was ribbed and hard, and here and there a pool still held a piece of the sky. Halfway over
we passed the ribs of a boat. She told us afterwards that it had carried slates, that nobody had
drowned, and that every roof on the island had been mended that winter. By the time we reached the
steps the wind had turned, and behind us a thin bright line was already moving across the flats. Her
father stood at the top with his watch in his hand. He said nothing at all, but he put the kettle on
before he had taken off his boots, and we understood that he had been frightened.

A heat pump does not make heat; it moves it. A fluid with a low boiling point evaporates in a coil
outside the house, where it takes up energy even from air that is below freezing. A compressor then
raises its pressure, and with it its temperature, to perhaps 45 degrees Celsius. Indoors the vapour
condenses and gives that energy back. Because the electricity only drives the compressor, one
kilowatt-hour can deliver three or four of heat. The ratio falls as the gap between the two
temperatures widens, which is why large radiators and good insulation matter more than the size of
the machine.

Rivers shaped the trade of medieval Europe in much the same way as railways did later. Grain, timber
and salt were too heavy to go far by cart, so towns grew where a bridge or a rapid forced the
boatmen to unload. Each of these towns charged a toll, and some obliged passing merchants to offer
their goods for sale for three days before they could go on. Historians disagree about how much this
held back growth, since the same tolls paid for towpaths, harbours and courts.

Question: The sensor in my greenhouse stops sending readings every night at about 2 am, and starts
again after sunrise. What should I check first?

Answer: That pattern points to power rather than to the network. Try these steps in order:

1. **Measure the battery** just before dusk. If it is under 3.6 V, the solar panel is not charging
it fully, so clean the panel or move it out of the shade.
2. **Look for condensation** inside the case. Water on the board can drain a cell in a few hours.
3. **Report less often.** One reading every 15 minutes is plenty for soil moisture.

If a reading costs 0.2 mAh and you take 96 a day, that is 0.2 * 96 = 19.2 mAh. A cell of 1,200 mAh
should then last about two months with no sun at all, so a healthy one cannot run flat overnight.

Question: Can you write a function that finds the gaps in my log?

```python
def find_gaps(readings, longest_minutes=20):
    """Return the pairs of times between which the sensor was silent."""
    times = sorted(reading["time"] for reading in readings)
    gaps = []
    for before, after in zip(times, times[1:]):
        minutes = (after - before).total_seconds() / 60
        if minutes > longest_minutes:
            gaps.append((before, after))
    return gaps
```

Each reading is expected to look like this:

{"sensor": "greenhouse-2", "time": "2024-03-09T01:45:00", "moisture": 0.31, "battery_volts": 3.42}

Dear neighbours,

The water will be turned off on Thursday between nine and noon, while the main valve is replaced.
Please fill a few bottles the evening before, and do not start a washing machine that morning. When
the supply comes back it may be cloudy for a minute or two. That is only air, and it is safe to
drink once it runs clear. We are sorry for the trouble, and we hope to finish early.

For the soup, soften two onions in butter over a low flame, without letting them brown. Add a pound
of carrots, cut into coins, and enough stock to cover them. Simmer until a knife slides in easily,
then blend, and thin with milk if it seems too thick. A little grated ginger, or the juice of half
an orange, keeps it from being dull. It will keep for three days, and is better on the second.

Most people believe that they would notice a large change in a scene that they are watching. In
experiments, however, about half of them miss it when their attention is on something else. What we
take for a complete picture is closer to a sketch, which the brain fills in only when it is asked.
)";
}

std::string_view ranking_text() {
  return R"(When the doctor came back, she found that the old man had already left for the station.
Plants turn sunlight, water and carbon dioxide into sugar, which is why most leaves are green.
To sort a list in Python, call `sorted(items)`. "Is that all?" he asked, and nobody answered him.
The treaty of 1648 ended thirty years of war, although the borders that it drew did not last long.
Please remember to switch off the lights and lock both doors before you go home on Friday evening.
)";
}

std::span<const std::string_view> document_openings() {
  static constexpr auto kOpenings = std::to_array<std::string_view>({
      "It was nearly dark when",
      "import os\nimport",
      "The minister said on Tuesday",
      "\"I never said that,\" she",
      "Abstract. We",
      "honestly i dont",
      "Jan 12 03:14:07 gateway",
      "In the summer of 1834 my grandfather",
      "#include <",
      "12. Termination. Either",
      "Theorem 2. Let",
      "Le lendemain matin,",
      "He had not gone far before",
      "[\n  {\n    \"id\":",
      "The patient, a",
      "Shares in the company",
      "## Installation\n\n",
      "\"Well, sir,\" replied the",
      "Die Stadt liegt",
      "We drove down the coast last",
      "function render(",
      "After a goalless first half,",
      "北京时间",
      "But the question remains whether",
  });
  return kOpenings;
}

std::span<const std::string_view> user_requests() {
  static constexpr auto kRequests = std::to_array<std::string_view>({
      "Tell me a ghost story.",
      "Write a shell script that backs up a folder.",
      "Why do volcanoes erupt?",
      "Describe three used cars as JSON.",
      "What is 17% of 2,340? Show your steps.",
      "Draft a short email to my landlord.",
      "¿Qué puedo ver en Lima?",
      "Compare cats and dogs in a table.",
      "Who was Ibn Battuta?",
      "I can't sleep. Any advice?",
      "Write a poem about a train.",
      "Explain SQL joins, with an example.",
      "Turn on the hall light and set the heating to 20.",
      "Summarize the plot of a famous play.",
      "Is it ever right to lie?",
      "Plan a week of cheap dinners.",
  });
  return kRequests;
}

}  // namespace thimble::convert
